-- Checks a queue's name.
CREATE FUNCTION jobyard.check_queue(value text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF value COLLATE "C" !~ '^[a-z0-9_][a-z0-9_.-]{0,127}$' THEN
        PERFORM jobyard.refuse(
            '%L cannot name a queue. Use up to 128 lower-case letters, digits and _ . -, and start with no . or -.', value);
    END IF;
    RETURN value;
END $$;
