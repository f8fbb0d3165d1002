package binary_test

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/spindle/spindle/e2e/rig"
)

var (
	selectors = regexp.MustCompile(`((?:spindle|process)_\w+)(?:\{([^}]*)\})?`)
	matchers  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	groupings = regexp.MustCompile(`by \(([^)]*)\)`)
)

// checkMonitoring holds the alerts and the dashboard to promtool, to the runbooks, and to a scrape of a cluster that has run a turn.
func checkMonitoring(t *testing.T, user *rig.User, scrape string) {
	var alerts struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
	must(t, yaml.Unmarshal([]byte(readRepository(t, "deploy/monitoring/alerts.yaml")), &alerts))
	for _, rule := range alerts.Groups[0].Rules {
		checkQuery(t, rule.Expr, scrape)
		contains(t, rule.Annotations["runbook_url"], "docs/operating.md#"+strings.ToLower(rule.Alert))
		contains(t, readRepository(t, "docs/operating.md"), "\n### "+rule.Alert+"\n")
		contains(t, readRepository(t, "deploy/monitoring/alerts_test.yaml"), `"`+rule.Alert+`"`)
	}
	var panels []map[string]string
	for _, query := range gjson.Get(readRepository(t, "deploy/monitoring/dashboard.json"), "@valid.panels.#.targets.#.expr|@flatten").Array() {
		checkQuery(t, query.Str, scrape)
		panels = append(panels, map[string]string{"record": "panel", "expr": strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h").Replace(query.Str)})
	}
	if len(panels) == 0 {
		t.Error("the dashboard has no queries")
	}
	asRules, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": panels}}})
	must(t, err)
	for _, args := range [][]string{
		{"check", "rules", "../../deploy/monitoring/alerts.yaml", user.Write("dashboard.yaml", string(asRules))},
		{"test", "rules", "../../deploy/monitoring/alerts_test.yaml"},
	} {
		if output, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, output)
		}
	}
}

// checkQuery finds a series for each metric, each value that is matched, and each label that is grouped by.
func checkQuery(t *testing.T, query, scrape string) {
	var series string
	for _, selector := range selectors.FindAllStringSubmatch(query, -1) {
		own := strings.Join(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(scrape, -1), "\n")
		if series += own; own == "" {
			t.Errorf("%s is not scraped", selector[1])
		}
		for _, matcher := range matchers.FindAllStringSubmatch(selector[2], -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				// Prometheus adds the job, and no node is lost here.
				if matcher[1] != "job" && value != "lost" && !regexp.MustCompile(matcher[1]+`="`+value+`"`).MatchString(own) {
					t.Errorf("%s has no %s of %q", selector[1], matcher[1], value)
				}
			}
		}
	}
	for _, grouping := range groupings.FindAllStringSubmatch(query, -1) {
		for label := range strings.SplitSeq(grouping[1], ", ") {
			if !strings.Contains(series, label+`="`) {
				t.Errorf("%s has no label %s", query, label)
			}
		}
	}
}
