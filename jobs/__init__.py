"""The database models, the job queue and the workers."""
