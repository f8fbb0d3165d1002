package settings

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	byUser     = spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_USER
	byGuardian = spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_AUTO_REVIEW
	noSearch   = spindlev1.WebSearchMode_WEB_SEARCH_MODE_DISABLED
)

var (
	reviewerField       = fieldAt("approvals_reviewer")
	guardianSwitchField = fieldAt("features.guardian_approval")
	webSearchField      = fieldAt("web_search")
)

// On reads a switch whose default is true.
func On(given *bool) bool { return given == nil || *given }

// AutoReviews reports whether the settings have Guardian answer approvals, under the policies that allow it.
func AutoReviews(settings *spindlev1.Settings) bool {
	return settings.GetApprovalsReviewer() == byGuardian && (settings.GetFeatures() == nil || On(settings.GetFeatures().GuardianApproval))
}

// GuardianAnswers reports whether Guardian is chosen, and the approval policy is one under which it answers.
func GuardianAnswers(settings *spindlev1.Settings) bool {
	policy := settings.GetApprovals().GetPolicy()
	return AutoReviews(settings) && (policy == spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST || policy == spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR)
}

// SearchesWithin reports whether some settings allow no search that others do not.
func SearchesWithin(inner, outer *spindlev1.Settings) bool {
	return SearchMode(inner) == noSearch || SearchMode(inner) <= SearchMode(outer) && domainsWithin(inner, outer)
}

// domainsWithin takes an empty list for all domains.
func domainsWithin(inner, outer *spindlev1.Settings) bool {
	wanted, held := inner.GetWebSearchOptions().GetAllowedDomains(), outer.GetWebSearchOptions().GetAllowedDomains()
	return len(held) == 0 || len(wanted) > 0 && !slices.ContainsFunc(wanted, func(domain string) bool { return !slices.Contains(held, domain) })
}

// SearchMode returns the settings' mode of web search, with its default.
func SearchMode(settings *spindlev1.Settings) spindlev1.WebSearchMode {
	return cmp.Or(settings.GetWebSearch(), spindlev1.WebSearchMode_WEB_SEARCH_MODE_CACHED)
}

// requireExtensions comes before the defaults, since that of the approval policy depends on who reviews.
func (c *composition) requireExtensions() {
	c.requireReviewer()
	c.requireFeatures()
	c.requireSearchMode()
}

func (c *composition) requireReviewer() {
	against := func(reviewer spindlev1.ApprovalsReviewer) (rule, bool) {
		return firstBroken(c.requirements, func(r *spindlev1.Requirements) string {
			return unless(allows(r.GetAllowedApprovalsReviewers(), reviewer), "allowed_approvals_reviewers")
		})
	}
	if broken, is := against(byGuardian); is {
		if c.merged.GetApprovalsReviewer() == byGuardian {
			c.enforce(reviewerField, broken, &spindlev1.Settings{ApprovalsReviewer: byUser})
		}
	} else if broken, is := against(byUser); is && !AutoReviews(c.merged) {
		required := &spindlev1.Settings{ApprovalsReviewer: byGuardian, Features: &spindlev1.Features{GuardianApproval: new(true)}}
		for _, f := range []*field{reviewerField, guardianSwitchField} {
			c.pin(f, broken, required)
		}
	}
}

// pin is enforce for a field that may have the required value already.
func (c *composition) pin(f *field, by rule, required *spindlev1.Settings) {
	held, has := f.in(c.merged)
	if value, _ := f.in(required); !has || !held.Equal(value) {
		c.enforce(f, by, required)
	}
}

func (c *composition) requireFeatures() {
	for _, on := range []bool{true, false} {
		for i, r := range c.requirements {
			for named, value := range r.GetFeatures().ProtoReflect().Range {
				if value.Bool() == on {
					f, required := fieldAt("features."+named.TextName()), &spindlev1.Settings{}
					f.holder(required).Set(f.own, protoreflect.ValueOfBool(on))
					c.pin(f, rule{i, "features"}, required)
				}
			}
		}
	}
}

// requireSearchMode takes the widest mode that is allowed and no wider than the one asked for.
func (c *composition) requireSearchMode() {
	against := func(mode spindlev1.WebSearchMode) (rule, bool) {
		return firstBroken(c.requirements, func(r *spindlev1.Requirements) string {
			return unless(mode == noSearch || allows(r.GetAllowedWebSearchModes(), mode), "allowed_web_search_modes")
		})
	}
	mode := SearchMode(c.merged)
	if broken, is := against(mode); is {
		for ; is; _, is = against(mode) {
			mode--
		}
		c.enforce(webSearchField, broken, &spindlev1.Settings{WebSearch: mode})
	}
}

// vetSearch says why a project may not have its value for a field of web search, if it may not.
func vetSearch(f *field, wanted, without *spindlev1.Settings) string {
	narrows := f != webSearchField || wanted.GetWebSearch() <= SearchMode(without)
	if f.path == "web_search_options.allowed_domains" {
		narrows = domainsWithin(wanted, without)
	}
	return unless(narrows, "a project can only narrow its searches")
}
