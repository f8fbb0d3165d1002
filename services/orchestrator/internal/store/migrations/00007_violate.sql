-- Fails a transaction as a constraint of that name would, so that what follows a check can be sent along with it.
CREATE FUNCTION orchestrator.violate(rule text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING CONSTRAINT = rule, MESSAGE = 'a transaction is refused: ' || rule;
END
$$;
