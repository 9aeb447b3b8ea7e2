-- A tenant's place in the round, from 1 up. Jobs with no tenant have place 0.
--
-- It is a hash, so that a worker can begin at a random place, and so that new tenants whose names count up cannot
-- keep a round from ending. Should two names ever have one hash, the one with the older job has the turn.
CREATE FUNCTION jobyard.tenant_spot(tenant text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT abs(hashtextextended(tenant, 0) / 4) + 1 $$;
