package markdown_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/frontends/console/internal/markdown"
	"github.com/spindle/spindle/internal/captest"
)

func TestWhatMarkdownBecomes(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		"**a** `<b>`":                      "<strong>a</strong> <code>&lt;b&gt;</code>",
		"a <b onclick=x>c":                 "a &lt;b onclick=x&gt;c",
		"<script>\nx\n</script>":           "&lt;script&gt;\nx\n&lt;/script&gt;",
		"[a](https://example.com/?b&c)":    `<a href="https://example.com/?b&amp;c"`,
		"see https://example.com":          `rel="noopener noreferrer">https://example.com</a>`,
		"[a](JavaScript:x)":                `<a title="JavaScript:x">a</a>`,
		"[a](&#106;avascript:x)":           `<a title="javascript:x">a</a>`,
		"[a](/console/sign-in)":            `<a title="/console/sign-in">a</a>`,
		"![cat](https://example.com/c)":    `noreferrer">[image] cat</a>`,
		"![cat](data:image/png;base64,AA)": `<a title="data:image/png;base64,AA">[image] cat</a>`,
		"a|b\n-|-:\n1|2":                   `<td align="right">2</td>`,
	} {
		if got := string(markdown.Render(source)); !strings.Contains(got, want) {
			t.Errorf("%q became %q, want %q in it", source, got, want)
		}
	}
}

func TestNoSourceMakesAnElementThatActs(t *testing.T) {
	t.Parallel()
	elements := strings.Fields("p a em strong del code pre h1 h2 h3 h4 h5 h6 ul ol li blockquote hr br table thead tbody tr th td input")
	attributes := strings.Fields("href title target rel class align start type checked disabled")
	pieces := rapid.SampledFrom([]string{
		"[", "]", "(", ")", "![", "](", "<", ">", `"`, "'", "\n", "\n\n", " ", "`", "```", "*", "# ", "- ", "- [x] ", "|", "-|-", "\\", "&quot;", "&#x3c;", "\x00", "\t",
		"javascript:", "https://a.test/", "//a.test", "a", "[a]: ", "[a]", "<img src=x onerror=y>", "<script>", "<!--", "{#id onclick=x}", " onclick=x",
	})
	rapid.Check(t, func(t *rapid.T) {
		rendered := string(markdown.Render(strings.Join(rapid.SliceOfN(pieces, 5, 40).Draw(t, "source"), "")))
		for tokens := html.NewTokenizer(strings.NewReader(rendered)); tokens.Next() != html.ErrorToken; {
			token := tokens.Token()
			harmless := token.Type == html.TextToken || slices.Contains(elements, token.Data)
			for _, a := range token.Attr {
				harmless = harmless && slices.Contains(attributes, a.Key) && (a.Key != "href" || strings.HasPrefix(a.Val, "https://") || strings.HasPrefix(a.Val, "mailto:"))
			}
			if !harmless {
				t.Fatalf("%s is in %s", token, rendered)
			}
		}
	})
}

func TestCostlyMarkdownIsShownAsText(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	for name, source := range map[string]string{
		"long":           strings.Repeat("*a* ", 20_000),
		"nested":         strings.Repeat("> - ", 15_000) + "a",
		"a sparse table": strings.Repeat("a|", 8000) + "\n" + strings.Repeat("-|", 8000) + strings.Repeat("\na", 15_000),
		"a reused link":  "[a]: https://a.test/" + strings.Repeat("a", 30_000) + "\n\n" + strings.Repeat("[a] ", 8000),
	} {
		if got := string(markdown.Render(source)); !strings.HasPrefix(got, `<p class="plain">`) || len(got) > 3*len(source) {
			t.Errorf("%s became %d bytes: %.50s", name, len(got), got)
		}
	}
	for _, unit := range []string{"[", "*a **b ", "[a](", "![", "`a``", "<a "} {
		if got := markdown.Render(strings.Repeat(unit, 60_000/len(unit))); len(got) < 20_000 {
			t.Errorf("%q became %d bytes", unit, len(got))
		}
	}
}
