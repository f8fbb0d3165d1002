version: "2"
run:
  timeout: 15m
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errname
    - errorlint
    - gocognit
    - gocritic
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - protogetter
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    gocognit:
      min-complexity: 25
    gosec:
      excludes:
        # errcheck reports unhandled errors.
        - G104
        # Sizes and counts cross between int and protobuf's fixed widths everywhere.
        - G115
        # Running given commands on given paths and URLs is the product.
        - G107
        - G204
        - G304
        - G702
        - G703
        - G704
        # A workspace's files get ordinary modes; the folders above them are private.
        - G301
        - G302
        - G306
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      # A model's stream is not HTML. The taint analysis reports it only in some runs, so a nolint would be unused in the others.
      - path: internal/scripted/stream.go
        text: G705
formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/spindle/spindle
