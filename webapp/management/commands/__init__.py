"""The subcommands of `errata` that belong to the web app."""
