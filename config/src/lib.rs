//! floodlit.toml: types, loading and presets.
