-- The keys of a job's other forms: by an alias of its type, with the defaults that it was given, or with its values
-- spelled as they were sent. A subquery in keys_of would keep that from being inlined.
CREATE FUNCTION jobyard.keys_of_forms(forms json, tenant text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT jobyard.key_of(NULL, form, tenant) FROM json_array_elements(forms) form);
END $$;
