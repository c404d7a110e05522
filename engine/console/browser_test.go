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

// stopBrowser is set once there is a browser.
var stopBrowser = func() {}

func TestMain(m *testing.M) {
	defer func() { stopBrowser() }()
	m.Run()
}

// sharedBrowser is nil if none is installed.
var sharedBrowser = sync.OnceValues(func() (context.Context, error) {
	for _, name := range []string{os.Getenv("BELFRY_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		allocator, free := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.Flag("disable-quic", true),
			chromedp.IgnoreCertErrors, chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
		browser, stop := chromedp.NewContext(allocator)
		stopBrowser = func() { stop(); free() }
		return browser, chromedp.Do(browser)
	}
	return nil, nil
})

// startBrowser returns the one browser that all tests' tabs share.
func startBrowser(t testing.TB) context.Context {
	browser, err := sharedBrowser()
	if err != nil {
		t.Fatalf("start the browser: %v", err)
	}
	if browser == nil {
		t.Skip("skipped the browser tests: put chromium on PATH, or name a browser in BELFRY_TEST_BROWSER")
	}
	return browser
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

// spot is a place on the screen.
type spot struct{ X, Y float64 }

// aim moves the mouse onto a button.
func (b *tab) aim(within, text string) spot {
	b.t.Helper()
	b.until("(window.aimed = find(%s, %s), aimed.scrollIntoView({block: 'nearest'}), true)", within+" button", text)
	at := must(chromedp.Run(b.browser, chromedp.Evaluate[spot]("((box) => ({X: box.x + box.width / 2, Y: box.y + box.height / 2}))(aimed.getBoundingClientRect())")))
	must(chromedp.Call(b.browser, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: "mouseMoved", X: at.X, Y: at.Y}))
	return at
}

// click presses the mouse's button. The second click of a double click has a count of 2.
func (b *tab) click(at spot, count int64) {
	must(chromedp.Call(b.browser, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: "mousePressed", X: at.X, Y: at.Y, Button: "left", ClickCount: count}))
	must(chromedp.Call(b.browser, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: "mouseReleased", X: at.X, Y: at.Y, Button: "left", ClickCount: count}))
}

// key presses one that types nothing, such as Tab.
func (b *tab) key(name string, code int64) {
	must(chromedp.Call(b.browser, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: name, WindowsVirtualKeyCode: code}))
	must(chromedp.Call(b.browser, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyUp", Key: name, WindowsVirtualKeyCode: code}))
}

// tabTo presses Tab until the focus shows on a control with this name or text.
func (b *tab) tabTo(text string) {
	b.t.Helper()
	b.until("true")
	reached := fmt.Sprintf(`((e) => [e.getAttribute("name"), e.ariaLabel, e.innerText?.trim()].includes(%q) && e.matches(":focus-visible"))(document.activeElement)`, text)
	for range 150 {
		if must(chromedp.Run(b.browser, chromedp.Evaluate[bool](reached))) {
			return
		}
		b.key("Tab", 9)
	}
	b.t.Fatalf("Tab does not reach %q", text)
}
