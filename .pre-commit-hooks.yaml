- id: cargo-faultloc
  name: cargo faultloc
  description: Run the tests, and show the most suspicious code if any fails.
  entry: cargo-faultloc --quiet
  language: rust
  files: (\.rs|(^|/)Cargo\.(toml|lock))$
  pass_filenames: false
  require_serial: true

- id: cargo-faultloc-installed
  name: cargo faultloc
  description: The same, with the cargo-faultloc that is already on PATH.
  entry: cargo faultloc --quiet
  language: system
  files: (\.rs|(^|/)Cargo\.(toml|lock))$
  pass_filenames: false
  require_serial: true
