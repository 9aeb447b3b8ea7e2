-- Whether the worker hears hints. Workers that do, and that take the same jobs, take turns to answer them.
ALTER TABLE jobyard.worker ADD COLUMN listening boolean NOT NULL DEFAULT false;
