# `make demo` and `make test` install whatever they need. Only Go and make must be there first.

TOOLS := bin/tools
CONDA := bin/conda
TYPESCRIPT := examples/typescript
# Seeds the property tests. With SEED=0 each run draws its own.
SEED ?= 1
RUN_NEEDS := bwrap postgres git
TEST_NEEDS := $(RUN_NEEDS) ca-certificates chromium curl gcc javac jq node npm pgbouncer pip promtool runsc venv shellcheck tmux
CONDA_NEEDS := docker-compose etcd grpcurl kubernetes-client kubernetes-helm kubernetes-server seaweedfs

# All but the race detector share one build, which is the one that is shipped.
export CGO_ENABLED := 0
export RAPID_SEED := $(SEED)

.PHONY: build demo test test-race test-conda test-cgroup2 test-dist dist chaos lint generate bench bench-analytics bench-width scale soak

build:
	go build -o bin/spindle ./cmd/spindle

demo: build
	scripts/install-packages $(RUN_NEEDS)
	bin/spindle demo

# Two packages at a time: most start a Postgres and sandboxes of their own. e2e/api has all four
# services in its own process, and so gets the race detector.
test: lint e2e/node_modules/.package-lock.json
	go test -vet off -p 2 -timeout 20m $$(go list ./... | grep -v /e2e/api)
	CGO_ENABLED=1 go test -race -vet off -parallel 4 -timeout 20m ./e2e/api

# The race detector on every package. It takes longer than CI has.
test-race: e2e/node_modules/.package-lock.json $(TYPESCRIPT)/generated/main.js
	scripts/install-packages $(TEST_NEEDS)
	CGO_ENABLED=1 go test -race -vet off -p 2 -timeout 30m ./...

# The tests that need programs from conda-forge, and so micromamba.
test-conda: $(CONDA)/installed
	scripts/install-packages $(RUN_NEEDS) apparmor_parser jq
	PATH="$(abspath $(CONDA))/bin:$$PATH:/usr/sbin:/sbin" \
		go test -count 1 -tags conda ./e2e/deploy
	PATH="$(abspath $(CONDA))/bin:$$PATH" go test -count 1 -tags conda -run 'S3|Grpcurl' ./e2e/binary ./services/executor/internal/checkpoint/...

# The tests of limits on cgroup v2, in an emulated machine.
test-cgroup2:
	scripts/install-packages $(RUN_NEEDS) qemu-system-x86_64
	scripts/test-cgroup2

# The archives and Debian packages, for every system.
dist:
	scripts/install-packages git dpkg-deb
	scripts/dist dist

# Compiling for four systems takes longer than CI has.
test-dist: dist
	scripts/install-packages $(RUN_NEEDS) apparmor_parser
	PATH="$$PATH:/usr/sbin:/sbin" go test -count 1 -timeout 30m -tags dist ./e2e/dist

# `make test` runs a short version. CHAOS='-seed N' repeats a run's faults.
chaos:
	scripts/install-packages $(RUN_NEEDS) curl
	cd e2e/chaos && go test -v -timeout 1h -run '^TestChaos$$' -faults 200 -seed 0 $(CHAOS)

lint: $(TOOLS)/buf $(TOOLS)/golangci-lint e2e/node_modules/.package-lock.json $(TYPESCRIPT)/generated/main.js
	scripts/install-packages $(TEST_NEEDS)
	scripts/check-generated
	$(TOOLS)/buf lint
	go mod tidy -diff
	go build ./...
	go vet -tags conda,dist ./...
	$(TOOLS)/golangci-lint run --build-tags conda,dist ./...
	cd tools/buf && go vet ./... && ../../$(TOOLS)/golangci-lint run ./...
	e2e/node_modules/.bin/eslint --config e2e/eslint.config.mjs --max-warnings 0 frontends/console/static
	e2e/node_modules/.bin/tsc --project frontends/console
	cd $(TYPESCRIPT) && npm run --silent lint
	shellcheck --source-path=SCRIPTDIR -x .ci/run deploy/install-profiles deploy/deb/postinst deploy/deb/prerm scripts/* $(shell git ls-files '*.sh')

generate: $(TOOLS)/buf $(TOOLS)/sqlc
	$(TOOLS)/printdeps third_party/proto
	$(TOOLS)/buf format -w proto
	$(TOOLS)/buf generate
	for config in services/*/sqlc.yaml; do $(TOOLS)/sqlc -f $$config generate || exit; done
	$(TOOLS)/buf build proto -o - | go run ./tools/reference docs

bench: build e2e/node_modules/.package-lock.json
	scripts/install-packages $(RUN_NEEDS)
	go run ./bench $(BENCH)

# Statistics over ten million facts, and the rate of ingest.
bench-analytics:
	scripts/install-packages postgres
	go test ./services/metadata/internal/store -run '^$$' -bench Analytics -benchtime 3x -timeout 1h -days 30

# Each interface at a usual size and at ten times it. WIDTH='-bench Threads -generic-plans' runs a part.
bench-width:
	scripts/install-packages $(RUN_NEEDS)
	go test ./e2e/width -run '^$$' -bench . -benchtime 5x -timeout 1h $(WIDTH)

# Spindle alone, under loads that are too long for `make bench`.
scale: PROBES := crowd,sandboxes,idle,overload,spread,costs
soak: PROBES := soak
scale soak: build
	scripts/install-packages $(RUN_NEEDS)
	go run ./bench -probes $(PROBES) $(BENCH)

%/node_modules/.package-lock.json: %/package-lock.json
	scripts/install-packages node npm
	cd $* && npm ci --no-audit --no-fund

# Building the example checks its types against the OpenAPI document.
$(TYPESCRIPT)/generated/main.js: $(TYPESCRIPT)/main.ts proto/openapi/openapi.json $(TYPESCRIPT)/node_modules/.package-lock.json
	cd $(TYPESCRIPT) && npm run --silent build

$(CONDA)/installed:
	@command -v micromamba >/dev/null || { echo "These tests need micromamba, to install $(CONDA_NEEDS)." >&2; exit 1; }
	rm -rf $(CONDA)
	micromamba create --yes --quiet --prefix "$(abspath $(CONDA))" --override-channels --channel conda-forge $(CONDA_NEEDS)
	touch $@

# Each tool has a module of its own, so that its dependencies are not Spindle's.
$(TOOLS)/buf: $(wildcard tools/buf/go.* tools/buf/*/*)
$(TOOLS)/sqlc: $(wildcard tools/sqlc/go.*)
$(TOOLS)/golangci-lint: $(wildcard tools/golangci-lint/go.*)
$(TOOLS)/buf $(TOOLS)/sqlc $(TOOLS)/golangci-lint:
	cd tools/$(@F) && GOBIN="$(abspath $(TOOLS))" go install tool
	touch $@
