-- A course, format version 1; migrations.py leads on from here.
-- Students, items, tests and positions are numbered from 0.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON
CREATE TABLE items (
    item INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
    a REAL NOT NULL, b REAL NOT NULL, c REAL NOT NULL, content_group TEXT,
    text TEXT NOT NULL, choices TEXT NOT NULL,  -- JSON: each choice's text by its one-character label
    image BLOB, image_type TEXT, image_text TEXT NOT NULL
);
CREATE TABLE students (student INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, details TEXT NOT NULL);
CREATE TABLE links (token TEXT PRIMARY KEY, student INTEGER NOT NULL UNIQUE REFERENCES students);
-- Each test keeps the grid that its forecasts are on, so they mean the same to every release. Only
-- its date can be corrected.
CREATE TABLE tests (
    test INTEGER PRIMARY KEY, date TEXT NOT NULL,
    origin REAL NOT NULL, spacing REAL NOT NULL, nodes INTEGER NOT NULL, width INTEGER NOT NULL,
    in_logs INTEGER NOT NULL
);
-- Who may sit what. No student means the whole class.
CREATE TABLE openings (test INTEGER NOT NULL REFERENCES tests, student INTEGER, opened TEXT NOT NULL, closed TEXT);

-- The rest is append-only.
CREATE TABLE keys (version INTEGER PRIMARY KEY, item INTEGER NOT NULL REFERENCES items, labels TEXT NOT NULL, at TEXT NOT NULL);
CREATE INDEX keys_by_item ON keys (item, version);
CREATE TABLE forecasts (
    test INTEGER NOT NULL REFERENCES tests, student INTEGER NOT NULL,  -- -1: anyone who enrols later
    first INTEGER NOT NULL, mean REAL NOT NULL, weights BLOB NOT NULL,  -- little-endian doubles
    PRIMARY KEY (test, student)
);
CREATE TABLE shown (
    student INTEGER NOT NULL REFERENCES students, test INTEGER NOT NULL REFERENCES tests,
    position INTEGER NOT NULL, item INTEGER NOT NULL REFERENCES items, at TEXT NOT NULL,
    PRIMARY KEY (student, test, position)
) WITHOUT ROWID;
CREATE TABLE answers (
    student INTEGER NOT NULL, test INTEGER NOT NULL, position INTEGER NOT NULL,
    choice TEXT NOT NULL, at TEXT NOT NULL,
    PRIMARY KEY (student, test, position), FOREIGN KEY (student, test, position) REFERENCES shown
) WITHOUT ROWID;

-- Everything shown, marked by the latest key. The mark is NULL where there is no answer.
CREATE VIEW marks AS
SELECT student, test, position, item, choice, answers.at,
       instr((SELECT labels FROM keys WHERE keys.item = shown.item ORDER BY version DESC LIMIT 1), choice) > 0 AS mark
FROM shown LEFT JOIN answers USING (student, test, position);
