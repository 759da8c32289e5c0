version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    # Data goes one way: API, core, transport. Tests may import what they like.
    # The compiler already keeps the harness and the commands out of redlock/internal.
    depguard:
      rules:
        api:
          files: ["**/redlock/*.go", "!**/cmd/redlock/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/redis/go-redis/v9
            - github.com/quorumlock/quorumlock/redlock/internal/doctor$
            - github.com/quorumlock/quorumlock/redlock/internal/driver$
            - github.com/quorumlock/quorumlock/redlock/internal/protocol
            - github.com/quorumlock/quorumlock/redlock/internal/script$
            - github.com/quorumlock/quorumlock/redlock/internal/transport$
        driver:
          files: ["**/redlock/internal/driver/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/quorumlock/quorumlock/redlock/internal/protocol
            - github.com/quorumlock/quorumlock/redlock/internal/script$
            - github.com/quorumlock/quorumlock/redlock/internal/transport$
        protocol:
          files: ["**/redlock/internal/protocol/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/quorumlock/quorumlock/redlock/internal/protocol/
            - github.com/quorumlock/quorumlock/redlock/internal/script$
        script:
          files: ["**/redlock/internal/script/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        transport:
          files: ["**/redlock/internal/transport/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/redis/go-redis/v9, github.com/quorumlock/quorumlock/redlock/internal/script$]
        doctor:
          files: ["**/redlock/internal/doctor/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/quorumlock/quorumlock/redlock/internal/script$
            - github.com/quorumlock/quorumlock/redlock/internal/transport$
        simulator:
          files: ["**/redlock/internal/sim/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/quorumlock/quorumlock/redlock/internal/model$
            - github.com/quorumlock/quorumlock/redlock/internal/protocol
            - github.com/quorumlock/quorumlock/redlock/internal/script$
            - github.com/quorumlock/quorumlock/redlock/internal/sim
        purity:
          files: ["**/redlock/internal/protocol/**", "**/redlock/internal/script/*.go", "!$test"]
          deny:
            - {pkg: sync, desc: the driver hands the core one event at a time}
            - {pkg: context, desc: the driver turns the end of a context into Cancel}
            - {pkg: math/rand, desc: randomness comes from the reader given to New}
            - {pkg: crypto/rand, desc: randomness comes from the reader given to New}
            - {pkg: hash/maphash, desc: its seeds are random}
            - {pkg: net$, desc: the transport has the connections}
            - {pkg: net/http, desc: the transport has the connections}
            - {pkg: os, desc: the core sees nothing but its events}
            - {pkg: runtime, desc: the core sees nothing but its events}
            - {pkg: syscall, desc: the core sees nothing but its events}
        shipped:
          files: [$all, "!**/redlock/internal/sim/**", "!$test"]
          deny:
            - {pkg: github.com/quorumlock/quorumlock/redlock/internal/sim, desc: the simulator does not ship}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker|Timer|Ticker)$
          msg: the core is told the time with each event, and asks for the next with NextTick
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-strings
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling # Close, Flush, os.Remove and the like
    rules:
      - linters: [forbidigo]
        path-except: ^redlock/internal/(protocol|script)/
      - linters: [forbidigo]
        path: _test\.go$

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
