"""The scikit-learn estimators that wrap a deployed model."""
