package console_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/spindle/spindle/e2e/rig"
)

var screenshots = flag.String("screenshots", "", "save each page, light and dark, wide and narrow, in this `folder`")

type window struct {
	name          string
	width, height int64
}

var phone, desktop = window{"phone", 390, 800}, window{"desktop", 1280, 850}

// startBrowser starts a Chromium that can reach nothing but loopback.
func startBrowser(t testing.TB) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(must(exec.LookPath("chromium"))(t)), chromedp.DisableGPU, chromedp.StartTimeout(rig.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// These save processor time: nothing pulses, a tab keeps its process from page to page, and no process is started ahead of need.
		chromedp.Flag("force-prefers-reduced-motion", true), chromedp.Flag("disable-site-isolation-trials", true),
		chromedp.Flag("disable-features", "BackForwardCache,RenderDocument,SpareRendererForSitePerProcess,Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI"),
	)
	allocator, free := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(free)
	browser, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	check(t, chromedp.Do(browser, chromedp.Navigate("about:blank")))
	return browser
}

// A tab has cookies of its own. Its methods wait for what they need, and fail its test, as does any error of a script or of the content policy.
type tab struct {
	t    testing.TB
	ctx  context.Context
	base string
}

func (w *world) newTab(t testing.TB) tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(w.browser, chromedp.WithNewBrowserContext())
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Type == "error" && message.Source != "network") {
				t.Errorf("the browser says: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	b := tab{t: t, ctx: ctx, base: w.url}
	b.do(chromedp.EmulateViewport(desktop.width, desktop.height))
	return b
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, actions...))
}

func (b tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
}

func evaluate[T any](b tab, expression string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T]("(async () => "+expression+")()", chromedp.EvalAwaitPromise))
}

func (b tab) text(expression string) string {
	b.t.Helper()
	return must(evaluate[string](b, "String(await ("+expression+"))"))(b.t)
}

// await evaluates an expression until it holds, through any navigation. Each %s in it takes one of the texts, as a literal.
func (b tab) await(expression string, texts ...string) {
	b.t.Helper()
	literals := make([]any, len(texts))
	for i, text := range texts {
		literals[i] = must(json.Marshal(text))(b.t)
	}
	expression = fmt.Sprintf(expression, literals...)
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		held, err := evaluate[bool](b, "document.readyState === 'complete' && Boolean("+expression+")")
		if held {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("%s never held (%v), at %s:\n%.4000s", expression, err, b.text("location"), b.text("document.body.innerText"))
		}
	}
}

const withText = `[...document.querySelectorAll(%s)].find((e) => e.checkVisibility() && e.innerText.includes(%s))`

// sees waits for a visible element that has each text.
func (b tab) sees(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(withText, selector, text)
	}
}

func (b tab) misses(selector, text string) {
	b.t.Helper()
	b.await("!"+withText, selector, text)
}

// press activates the first visible element that has a text, and agrees to whatever that asks.
func (b tab) press(selector, text string) {
	b.t.Helper()
	b.await(`((e) => e && !e.form?.ariaBusy && (window.confirm = () => true, e.click(), true))(`+withText+")", selector, text)
}

func (b tab) fill(selector, value string) {
	b.t.Helper()
	b.await(`((e) => e && (e.focus(), e.value = %s, true))(document.querySelector(%s))`, value, selector)
}

// keys types as a keyboard does. chromedp.KeyEvent would send a character even if the page had cancelled its keydown.
func (b tab) keys(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		for _, modifier := range modifiers {
			down.Modifiers |= int64(modifier)
		}
		down.Text = events[1].Text
		must(chromedp.Call(b.ctx, input.DispatchKeyEvent, *down))(b.t)
		must(chromedp.Call(b.ctx, input.DispatchKeyEvent, *up))(b.t)
	}
}

func (b tab) isAt(path string) {
	b.t.Helper()
	b.await("location.pathname.startsWith(%s)", path)
}

// faults finds markup that has become a part of the page, whatever does not fit its window, and controls that have no name.
const faults = `Object.entries({
	"markup": document.querySelector("marquee, [onerror], [style], [href^='javascript' i], img:not([src^='/console/'])")?.outerHTML,
	"a foreign request": performance.getEntriesByType("resource").find((r) => !r.name.startsWith(location.origin))?.name,
	"an overflow": document.documentElement.scrollWidth > document.documentElement.clientWidth,
	"a nameless control": [...document.querySelectorAll("a, button, input, select, textarea")].find((e) =>
		e.checkVisibility() && !e.textContent.trim() && !e.ariaLabel && !e.labels?.length && !e.querySelector("[alt]"))?.outerHTML,
}).filter(([, found]) => found).join("; ")`

// inspect looks for faults on a phone and then on a desktop.
func (b tab) inspect(name string) {
	b.t.Helper()
	for _, window := range []window{phone, desktop} {
		b.do(chromedp.EmulateViewport(window.width, window.height))
		if found := b.text(faults); found != "" {
			b.t.Errorf("on a %s the page %s has %s", window.name, name, found)
		}
		if *screenshots != "" {
			for _, scheme := range []string{"dark", "light"} {
				b.shoot(scheme, filepath.Join(*screenshots, strings.ReplaceAll(fmt.Sprintf("%s %s %s.png", name, window.name, scheme), " ", "-")))
			}
		}
	}
}

func (b tab) shoot(scheme, path string) {
	b.t.Helper()
	must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}))(b.t)
	check(b.t, os.WriteFile(path, must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))(b.t), 0o644))
}
