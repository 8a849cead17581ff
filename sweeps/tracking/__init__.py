"""The mirrors of a sweep folder: MLflow, and a database for the study."""
