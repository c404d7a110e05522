package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// viewerZone has no clock changes, and an offset that no test would get by accident.
const viewerZone = "Asia/Kathmandu"

// startBrowser starts the one browser that all of a test's tabs share.
func startBrowser(t *testing.T) context.Context {
	for _, name := range []string{os.Getenv("BELFRY_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.Flag("disable-quic", true),
			chromedp.IgnoreCertErrors, chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
		t.Cleanup(stop)
		browser, stop := chromedp.NewContext(allocator)
		t.Cleanup(stop)
		if err := chromedp.Do(browser); err != nil {
			t.Fatalf("start %s: %v", path, err)
		}
		return browser
	}
	t.Skip("skipped the browser tests: put chromium on PATH, or name a browser in BELFRY_TEST_BROWSER")
	return nil
}

// tab is a viewer with cookies of their own. Anything that a page logs as an error or a warning fails the test.
type tab struct {
	*world
	browser context.Context
	// outage excuses the requests that fail while a test has the server stopped.
	outage atomic.Bool
}

// openTab signs in by the one-time link.
func openTab(browser context.Context, w *world) *tab {
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	b := &tab{world: w, browser: ctx}
	must(0, chromedp.Do(ctx))
	must(chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: viewerZone}))
	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if excused := b.outage.Load() && strings.HasPrefix(message.Text, "Failed to load resource"); message.Type != "debug" && !excused {
				w.t.Errorf("the browser logged: %v", message)
			}
		}
	})
	w.t.Cleanup(func() { closeTab(); listening.Wait() })
	b.do(chromedp.Navigate(w.SignInOnce()))
	b.see("h1", "Overview")
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.browser, timeout)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.URL + pages + path))
}

// find is in scope for until. It gives the first element that is shown and has the text.
const find = `const find = (selector, text = "") => [...document.querySelectorAll(selector)].find((e) => e.checkVisibility() && e.innerText.includes(text));`

// until waits for an expression to be true in a page that has loaded, across navigations. Each %s is a quoted argument.
func (b *tab) until(expression string, args ...string) {
	b.t.Helper()
	quoted := make([]any, len(args))
	for i, arg := range args {
		quoted[i] = must(json.Marshal(arg))
	}
	expression = fmt.Sprintf(expression, quoted...)
	ctx, cancel := context.WithTimeout(b.browser, timeout)
	defer cancel()
	for ctx.Err() == nil {
		if held, _ := chromedp.Run(ctx, chromedp.Evaluate[bool](`{`+find+` document.readyState === "complete" && Boolean(`+expression+`) }`)); held {
			return
		}
		time.Sleep(25 * time.Millisecond)
	}
	text, _ := chromedp.Run(b.browser, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
	b.t.Fatalf("gave up waiting for %s on %s", expression, text)
}

func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.until("find(%s, %s)", selector, text)
}

// told waits for a notice, which may have faded by the time that a slow machine looks.
func (b *tab) told(text string) {
	b.t.Helper()
	b.until("document.getElementById('toasts').textContent.includes(%s)", text)
}

// press clicks the button, link, summary or label with the text.
func (b *tab) press(within, text string) {
	b.t.Helper()
	b.until("(find(%s, %s).click(), true)", within+" :is(button, a, summary, label)", text)
}

// fill types over what the first field whose name ends so holds.
func (b *tab) fill(name, text string) {
	b.t.Helper()
	b.until("((field) => (field.focus(), field.select(), true))(find(%s))", `main [name$="`+name+`"]`)
	must(chromedp.Call(b.browser, input.InsertText, input.InsertTextParams{Text: text}))
}

// keys presses each key as a keyboard does, so that a shortcut can keep it from being typed.
func (b *tab) keys(keys string) {
	for key := range strings.SplitSeq(keys, "") {
		must(chromedp.Call(b.browser, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: strings.Replace(key, "\r", "Enter", 1), Text: key}))
	}
}

// choose sets a control that is not typed into.
func (b *tab) choose(name, value string) {
	b.t.Helper()
	b.until(`((field) => (field.value = %s, field.dispatchEvent(new Event("input", {bubbles: true}))))(find(%s))`, value, `main [name="`+name+`"]`)
}

// expectProblem waits for a refusal that stands beside the field and has put the cursor in it.
func (b *tab) expectProblem(name, text string) {
	b.t.Helper()
	b.until("document.activeElement.name === %s && document.activeElement.closest('.field').contains(find('#problem', %s))", name, text)
}
