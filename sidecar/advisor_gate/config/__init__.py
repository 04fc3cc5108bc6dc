"""The TOML file: its schema, the routing table it resolves to, and live reload."""
