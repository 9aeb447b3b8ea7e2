CREATE OR REPLACE FUNCTION jobyard.add_histograms(total jsonb, more jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT total || coalesce(jsonb_object_agg(key, value::bigint + coalesce((total -> key)::bigint, 0)), '{}')
    FROM jsonb_each(more)
$$;
