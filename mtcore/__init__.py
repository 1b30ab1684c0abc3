"""The science of Errata: data, models, metrics and training. It knows nothing of the server."""
