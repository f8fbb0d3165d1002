-- A spindle.v1.Pause, while the tenant is paused.
ALTER TABLE metadata.configurations ADD COLUMN pause bytea;
