"""Reading what users write, for any kind of run: documents, pod templates and credentials."""
