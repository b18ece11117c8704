"""What every package needs: errors, storage, arrays, TOML, registries, addresses and HTTP."""
