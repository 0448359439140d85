"""The machines being watched, and the engine that scores them, all on one event loop."""
