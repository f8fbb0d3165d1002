-- An operator wants the member to take nothing new.
ALTER TABLE orchestrator.members ADD COLUMN drain boolean NOT NULL DEFAULT false;
