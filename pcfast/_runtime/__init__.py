"""The process around a call: threads, progress bars, optional libraries and the configuration."""
