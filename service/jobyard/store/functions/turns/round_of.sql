-- The round in which a stop is owed its `nth` start, counted from 1. It is the inverse of starts_before.
CREATE FUNCTION jobyard.round_of(nth bigint, share double precision, spot bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT ceil((nth - ((spot & 1023) + 0.377::double precision) / 1024) / share)::bigint - 1 $$;
