-- What was observed. Everything further down can be rebuilt from these.

-- One row a session: a `records.Session` as zstd-compressed MessagePack. Several until the session is settled.
create table facts (session varchar, body blob using compression uncompressed);
-- One row a distinct tool schema.
create table definitions (digest varchar, name varchar, text varchar);
-- One row a counted text, by its hash.
create table token_counts (key varchar, tokens integer);
-- One row a group of files that was read together. `skipped` is a JSON object of counts by reason.
create table sources (
    name varchar primary key, kind varchar, signature varchar, files integer, bytes bigint, skipped varchar
);
-- One row a server that was added or scanned: a `catalog.Entry` by client, as MessagePack. It holds only names and
-- sizes, since a server may put a secret into its own descriptions.
create table catalog (server varchar primary key, entries blob not null);
-- One row a session and something that another session may have seen too: a response id, or, if `names_session`,
-- the id of a trace or thread, which telemetry may have made a session of its own.
create table links (session varchar, key varchar, names_session boolean);
-- One row a user or session that `ctxbill forget` removed, as a salted hash. `rule` is the hash of the user.
create table forgotten (digest varchar primary key, rule varchar);

-- Work that is still to do, so that the next run completes an import that was killed.
create table unsettled (session varchar, stale boolean);

-- What is derived from one session's facts. Times are seconds since 1970.

-- One row a session.
create table session_rows (
    session varchar, client varchar, folder varchar, repository varchar, in_repository boolean, "user" varchar,
    team varchar, plan varchar, route varchar, client_cost_usd double, delegations integer,
    missing_delegations integer, prefix_recorded boolean
);
-- One row a session and server that it had. The server '' holds the built-in tools.
create table session_servers (session varchar, server varchar, name varchar, origin varchar, toolset varchar);
-- One row a tool of a distinct tool list.
create table toolsets (toolset varchar, tool varchar, digest varchar, reported_tokens integer);
-- One row a request and session that holds it. `slice_id` is null where another session pays.
create table request_rows (
    session varchar, id varchar, request varchar, place bigint, slice_id bigint, "at" double, read_tokens integer,
    write_1h_tokens integer, write_5m_tokens integer, plain_tokens integer, output_tokens integer,
    web_searches integer, sources utinyint, placeholder boolean, copied boolean, extra_pass boolean
);
-- One row a run of requests that share a chain, a quarter of an hour and a price. `bits` has one bit a request.
create table slices (
    session varchar, id bigint, chain varchar, agent varchar, "at" bigint, model varchar, variant varchar,
    band utinyint, branch varchar, skill varchar, version varchar, bits bigint, read_tokens bigint,
    write_1h_tokens bigint, write_5m_tokens bigint, plain_tokens bigint, output_tokens bigint, web_searches bigint
);
-- One row a slice, account and phase: the ledger. Token counts are to be multiplied by `members.tokens_each`.
create table entries (
    read_tokens bigint, write_1h_tokens bigint, write_5m_tokens bigint, plain_tokens bigint, output_tokens bigint,
    calls integer, errors integer, web_searches bigint, bits bigint, account bigint, slice_id bigint
);
-- One row a line of the bill in an account. Only a bundle, such as a tool list, has more than one.
-- `account` is even; an entry adds one to it for the carry phase.
create table members (
    account bigint, owner varchar, component varchar, tool varchar, "precision" varchar, tokens_each integer
);
-- One row a cache break, with the lost tokens by the class that they were billed in.
create table break_rows (
    session varchar, slice_id bigint, request varchar, "at" double, version varchar, cause varchar, owners varchar[],
    evidence varchar, evidence_kind varchar, write_1h_tokens integer, write_5m_tokens integer, plain_tokens integer
);
-- One row a large MCP result, with how many later requests carried it.
create table result_rows (
    session varchar, slice_id bigint, request varchar, owner varchar, tool varchar, tokens integer,
    "precision" varchar, carried integer
);

-- What comes from config.toml and the price list.

-- One row a model id, variant, band of prompt sizes and period. Rates are in millionths of a millionth of a dollar.
create table rates (
    id integer, model varchar, variant varchar, band utinyint, from_at bigint, until_at bigint, read_rate bigint,
    write_1h_rate bigint, write_5m_rate bigint, plain_rate bigint, output_rate bigint, search_rate bigint
);
-- One row a priced row of `rates`: what `[[contracts]]` makes of it, which is the list price where none applies.
create table contract_rates (
    id integer, read_rate bigint, write_1h_rate bigint, write_5m_rate bigint, plain_rate bigint, output_rate bigint,
    search_rate bigint
);
create table server_aliases (alias varchar, server varchar);
create table projects (folder varchar, repository varchar, project varchar);
-- One row a user that a session names, '' included, with what config says of them.
-- `team` is this machine's own, for sessions that name none. `assigned_team` outranks what a session names.
create table people (named varchar, "user" varchar, team varchar, assigned_team varchar, usual_plan varchar);
