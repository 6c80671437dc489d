-- A journal of format 3: gain-loss with period 3 on the first bars of sample:nasdaq.
PRAGMA application_id = 1380273237;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE alerts (
    outlet TEXT NOT NULL,
    symbol TEXT NOT NULL,
    told REAL,     -- the position that it last accepted
    waiting TEXT,  -- what it has yet to accept
    orders TEXT,   -- JSON: those that it knows of, as `news.Told`
    PRIMARY KEY (outlet, symbol)
);
INSERT INTO "alerts" VALUES('webhook','',1.0,NULL,'[916012800000000, [], 1.0, []]');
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
INSERT INTO "bars" VALUES(1,'',915408000000000,'1999-01-04T00:00:00',2207.540039,2233.570068,2192.679932,2208.050049,936660000.0,1,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "bars" VALUES(2,'',915494400000000,'1999-01-05T00:00:00',2207.75,2251.77002,2206.48999,2251.27002,948350000.0,1,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "bars" VALUES(3,'',915580800000000,'1999-01-06T00:00:00',2286.129883,2320.949951,2286.129883,2320.860107,1252650000.0,1,NULL,NULL,NULL,'{"prices": [2251.23430379, 2390.48591021], "lower": 0.006828432671368545, "upper": 0.02682843267136957, "converged": true, "flips": [], "above": [true], "assumed": "the next close moves up to 3% either way"}',NULL,1);
INSERT INTO "bars" VALUES(4,'',915667200000000,'1999-01-07T00:00:00',2293.27002,2333.699951,2284.23999,2326.090088,1200900000.0,1,NULL,0.0175795882428496,1.0,'{"prices": [2256.30738536, 2395.87279064], "lower": 0.0010549820607905994, "upper": 0.021054982060791583, "converged": true, "flips": [], "above": [true], "assumed": "the next close moves up to 3% either way"}',NULL,1);
INSERT INTO "bars" VALUES(5,'',915753600000000,'1999-01-08T00:00:00',2363.800049,2369.550049,2314.949951,2344.409912,1286690000.0,1,NULL,1.36802492555155152248e-02,1.0,'{"prices": [2274.07761464, 2414.7422093600003], "lower": -0.006623577233795438, "upper": 0.013376422766205376, "converged": true, "flips": [[2320.6627317927923, 2320.6627782060473]], "above": [false, true], "assumed": "the next close moves up to 3% either way"}',NULL,1);
INSERT INTO "bars" VALUES(6,'',916012800000000,'1999-01-11T00:00:00',2373.969971,2384.719971,2348.23999,2384.590088,1140930000.0,1,NULL,9.08932814655039750251e-03,1.0,'{"sentence": "Long. Sells if the next close is below 2,324.94 (-2.5%).", "positions": [{"low": 2313.05238536, "high": 2324.9406937269578, "least_weight": 0.0, "most_weight": 0.0, "action": "sells"}, {"low": 2324.940740225772, "high": 2456.12779064, "least_weight": 1.0, "most_weight": 1.0, "action": "holds"}], "prices": [2313.05238536, 2456.12779064], "lower": -0.001661827424930564, "upper": 0.018338172575070272, "converged": true, "flips": [[2324.9406937269578, 2324.940740225772]], "above": [false, true], "assumed": "the next close moves up to 3% either way"}',NULL,1);
CREATE TABLE changes (
    made TEXT NOT NULL,  -- in UTC
    what TEXT NOT NULL
);
CREATE TABLE run (
    source TEXT NOT NULL,
    strategy TEXT NOT NULL,
    params TEXT NOT NULL,                -- JSON
    printed INTEGER NOT NULL DEFAULT 0,  -- the id of the last bar whose line is out
    value REAL                           -- of the paper account
);
INSERT INTO "run" VALUES('JSON lines','GainLoss','{"cash": 100000.0, "commission": 0.0005, "slippage": 0.0, "order_fee": 0.0, "unit_fee": 0.0, "leverage": 1.0, "cash_rate": 0.0, "borrow_rate": 0.0, "short_rate": 0.0, "fill": "open", "lot": 0.0, "band": 0.0, "rebalance": null, "after": null, "in_sample": false, "period": 3, "loss_aversion": 1.0}',5,1.00829103113602526714e+05);
CREATE TABLE symbols (
    symbol TEXT PRIMARY KEY,  -- '' if the source gave none
    source TEXT NOT NULL,
    state TEXT                -- JSON, for `status`; NULL once it has left the book
);
INSERT INTO "symbols" VALUES('','JSON lines','{"time": "1999-01-11T00:00:00", "symbol": null, "closed": true, "close": 2384.590088, "signal": 0.009089328146550398, "weight": 1.0, "next_bar": {"sentence": "Long. Sells if the next close is below 2,324.94 (-2.5%).", "positions": [{"low": 2313.05238536, "high": 2324.9406937269578, "least_weight": 0.0, "most_weight": 0.0, "action": "sells"}, {"low": 2324.940740225772, "high": 2456.12779064, "least_weight": 1.0, "most_weight": 1.0, "action": "holds"}], "prices": [2313.05238536, 2456.12779064], "lower": -0.001661827424930564, "upper": 0.018338172575070272, "converged": true, "flips": [[2324.9406937269578, 2324.940740225772]], "above": [false, true], "assumed": "the next close moves up to 3% either way"}, "stamp": 916012800000000, "units": 42.28362082900788, "profit": 829.1031136025267, "stale_after": 388800.0, "target": 1.0, "standing": ""}');
COMMIT;
