-- Retention belongs to the database, so that a worker started without the setting cannot prune early.
-- Returns the seconds that it was, or NULL if it is unchanged.
CREATE FUNCTION jobyard.set_retention(seconds double precision) RETURNS double precision
LANGUAGE plpgsql AS $$
DECLARE
    wanted constant interval := seconds * interval '1 second';
    was interval;
BEGIN
    SELECT retention INTO was FROM jobyard.history WHERE retention <> wanted FOR UPDATE;
    IF FOUND THEN
        UPDATE jobyard.history SET retention = wanted;
    END IF;
    RETURN date_part('epoch', was);
END $$;
