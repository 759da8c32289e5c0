# Flags for go test, as in: make test TESTFLAGS='-race -run Sentinel' PACKAGES=./failover/...
TESTFLAGS ?=
# The slowest come first, and two run at a time: each plays many servers at once, and more would starve them.
PACKAGES ?= ./test/... ./failover/... ./...
# Arguments for the demo, as in: make demo ARGS='run master-failover --step'
ARGS ?=
# What `make repeat` runs, as in: make repeat RUNS=20 BACKEND=Docker SCENARIO=minority-down
BACKEND ?= Process|Docker
SCENARIO ?= master-failover

.PHONY: help demo build test test-quick sim mutants repeat lint image check-install clean redis image-if-docker testreport

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: redis ## Kill a Redis master under a held lock, then one node of a quorum
	@echo "Building the demo; the first build can take two minutes..."
	@go build -o bin/ ./cmd/redlock-demo
	@bin/redlock-demo $(ARGS)

build: ## Build bin/redlock and bin/redlock-demo
	go build -o bin/ ./cmd/...

test: redis image-if-docker testreport ## Run every test that can run here, and list those that cannot
	@echo "Building and running the tests; this takes several minutes..."
	@# Compiling comes first, so that it starves no test of processor time.
	@go list -deps -test -export $(filter -race,$(TESTFLAGS)) $(PACKAGES) >/dev/null
	@bin/testreport $(REPORTFLAGS) -- -count=1 -vet=off -timeout=15m -p=2 $(TESTFLAGS) $(PACKAGES)

test-quick: ## Run the library's tests that need no server
	go test -short $(TESTFLAGS) ./redlock/...

sim: ## Search the lock's schedules, as in: make sim SEED=1 RUNS=2000
	@go run ./redlock/internal/sim/search -seed $(or $(SEED),1) -runs $(or $(RUNS),2000)

mutants: ## Check that the simulator finds each known bug
	@scripts/mutants

repeat: redis image-if-docker testreport ## Run master-failover 50 times for each lock on each back end
	@echo "Running $(SCENARIO) $(or $(RUNS),50) times for each lock; the result comes at the end..."
	@REDLOCK_TEST_RUNS=$(or $(RUNS),50) bin/testreport -- -count=1 -timeout=0 \
		-run 'Test($(BACKEND))/TestScenarios/$(SCENARIO)' ./test/integration

lint: ## Run gofmt, go vet and golangci-lint
	@scripts/lint

image: redis ## Build the Docker image redlock-redis:local from the installed Redis
	@scripts/image

check-install: redis ## Check that `go install` from a git URL gives a working demo
	@scripts/check-install

clean: ## Remove bin/
	rm -rf bin

testreport:
	@go build -o bin/ ./scripts/testreport

redis:
	@scripts/install-redis

image-if-docker: redis
	@if [ "$$(uname)" = Linux ] && [ -z "$$REDLOCK_REDIS_IMAGE" ] && docker info >/dev/null 2>&1; then scripts/image; fi
