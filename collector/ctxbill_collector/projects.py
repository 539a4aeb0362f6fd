"""Which repository a working folder belongs to."""

import re
from functools import lru_cache
from pathlib import Path

_CLIENT_WORKTREE = re.compile(r"/\.(?:claude/)?worktrees/.*")
_ORIGIN_URL = re.compile(r'\[remote "origin"\][^\[]*?\burl\s*=\s*(\S+)')


def repository_name(url: str) -> str:
    """ "owner/name" from a remote's URL. The host and any credentials in it are left behind."""
    path = re.sub(r"^(?:[a-z+]+://[^/]*|[^/]*:)", "", url.split("?")[0])
    return "/".join(path.strip("/").removesuffix(".git").split("/")[-2:])


@lru_cache(maxsize=4096)
def locate(cwd: str) -> tuple[str, str]:
    """The root of the main checkout and the remote's name. Logs outlive folders, so the folder may be gone."""
    folder = _CLIENT_WORKTREE.sub("", cwd.replace("\\", "/")).rstrip("/")
    if not Path(folder).is_absolute():
        return folder, ""
    try:
        for root in (Path(folder), *Path(folder).parents):
            # A home folder under version control holds dotfiles, not every project.
            if (root / ".git").exists() and root != Path.home():
                return _checkout(root)
    except (OSError, ValueError):
        pass
    return folder, ""


def _checkout(root: Path) -> tuple[str, str]:
    git = root / ".git"
    if git.is_file():  # a worktree or a submodule points to its real git folder
        git = (root / git.read_text(encoding="utf-8").removeprefix("gitdir:").strip()).resolve()
        if git.parent.name == "worktrees":
            git = git.parent.parent
            root = git.parent if git.name == ".git" else git.with_suffix("")
    config = git / "config"
    remote = _ORIGIN_URL.search(config.read_text(encoding="utf-8")) if config.exists() else None
    return root.as_posix(), repository_name(remote[1]) if remote else ""
