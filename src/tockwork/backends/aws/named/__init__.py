"""Named workers, which run on Lambda or Fargate and reach the scheduler only through S3."""
