"""The tables of a journal, and the way to them from each earlier format."""

FORMAT = 3
APPLICATION = int.from_bytes(b"RELU")

TABLES = f"""
CREATE TABLE run (
    source TEXT NOT NULL,
    strategy TEXT NOT NULL,
    params TEXT NOT NULL,                -- JSON
    printed INTEGER NOT NULL DEFAULT 0,  -- the id of the last bar whose line is out
    value REAL                           -- of the paper account
);
CREATE TABLE symbols (
    symbol TEXT PRIMARY KEY,  -- '' if the source gave none
    source TEXT NOT NULL,
    state TEXT                -- JSON, for `status`; NULL once it has left the book
);
CREATE TABLE bars (
    id INTEGER PRIMARY KEY,  -- in the order of arrival, so that a commit writes few pages
    symbol TEXT NOT NULL,
    stamp INTEGER NOT NULL,  -- microseconds since 1970, in UTC
    time TEXT NOT NULL,
    open REAL NOT NULL,
    high REAL NOT NULL,
    low REAL NOT NULL,
    close REAL NOT NULL,
    volume REAL,
    has_open INTEGER NOT NULL,
    others TEXT,  -- JSON: further columns
    signal REAL,
    weight REAL,
    next_bar TEXT,  -- JSON
    orders TEXT,    -- JSON
    shown INTEGER NOT NULL  -- 0 for the warm-up
);
CREATE TABLE alerts (
    outlet TEXT NOT NULL,
    symbol TEXT NOT NULL,
    told REAL,     -- the position that it last accepted
    waiting TEXT,  -- what it has yet to accept
    orders TEXT,   -- JSON: those that it knows of, as `news.Told`
    PRIMARY KEY (outlet, symbol)
);
CREATE TABLE changes (
    made TEXT NOT NULL,  -- in UTC
    what TEXT NOT NULL
);
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
"""

# An outlet knows of the fills so far, but for those of a last bar whose alert it is owed.
ORDERS_TOLD = """
UPDATE alerts SET orders = json_array(
    (SELECT coalesce(max(stamp), 0) FROM bars WHERE symbol = alerts.symbol) + (waiting IS NULL),
    json_array(), NULL, json_array());
"""

FROM_1 = f"""
ALTER TABLE run RENAME TO old_run;
ALTER TABLE bars RENAME TO old_bars;
{TABLES}
INSERT INTO bars
    SELECT NULL, '', stamp, time, open, high, low, close, volume, 1, NULL, signal, weight, next_bar,
        NULL, 1
    FROM old_bars ORDER BY stamp;
INSERT INTO run
    SELECT source, strategy, params, coalesce(
        (SELECT min(id) - 1 FROM bars
            WHERE stamp IN (SELECT stamp FROM undelivered WHERE outlet = 'output')),
        (SELECT max(id) FROM bars), 0), NULL
    FROM old_run;
INSERT INTO symbols SELECT '', source, '{{}}' FROM old_run WHERE EXISTS (SELECT 1 FROM bars);
INSERT INTO alerts (outlet, symbol, told, waiting)
    SELECT 'webhook', '', iif(owed, NULL, posted_weight), iif(owed, 'A change of weight.', NULL)
    FROM old_run, (SELECT count(*) AS owed FROM undelivered WHERE outlet = 'webhook')
    WHERE posted_weight IS NOT NULL;
DROP TABLE old_run;
DROP TABLE old_bars;
DROP TABLE undelivered;
{ORDERS_TOLD}
"""

FROM_2 = f"""
ALTER TABLE alerts ADD COLUMN orders TEXT;
{ORDERS_TOLD}
PRAGMA user_version = {FORMAT};
"""

# By the format that a file has; 0 is a new one.
SCRIPTS = {0: TABLES, 1: FROM_1, 2: FROM_2}
