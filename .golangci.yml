version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, nilerr, unconvert, usestdlibvars]
  settings:
    errcheck:
      check-blank: true
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
