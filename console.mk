.PHONY: demo browser-check

demo: build
	docs/demo/run.sh bin/belfry

# go test shows a skip only with -v, so say it here.
test: browser-check

browser-check:
	@for name in chromium chromium-browser google-chrome "$$BELFRY_TEST_BROWSER"; do command -v "$$name" >/dev/null && exit 0; done; \
	echo "Skipping the console's browser tests: put chromium on PATH, or name a browser in BELFRY_TEST_BROWSER."
