-- With threads_busy, it has every thread that may have a question. A turn that never parks does not touch it.
CREATE INDEX threads_parked ON orchestrator.threads (tenant_id, id) WHERE parked;
