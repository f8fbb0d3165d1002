-- The types of event that some webhook of the tenant takes. The webhooks themselves are rows of metadata.secrets,
-- with a thread_id of all ones and a spindle.v1.WebhookSpec for their use, so that one rotation covers every secret.
ALTER TABLE metadata.configurations ADD COLUMN webhook_events text[];
