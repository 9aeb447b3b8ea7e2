-- How many starts a stop has been owed before a round, if it is owed `share` in each. A share may have a fraction.
-- The spot decides in which rounds the fractions add up, so that light tenants do not all skip the same ones.
CREATE FUNCTION jobyard.starts_before(round bigint, share double precision, spot bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT floor(round * share + ((spot & 1023) + 0.377::double precision) / 1024)::bigint $$;
