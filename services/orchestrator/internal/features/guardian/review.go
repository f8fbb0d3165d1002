package guardian

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/errand"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/transcript"
)

const (
	defaultTimeout = 90 * time.Second
	// maxActionBytes bounds an action, which is never cut: the part that was left out could be the one that matters.
	maxActionBytes    = 128 << 10
	maxUserBytes      = 32 << 10
	maxEvidenceBytes  = 32 << 10
	maxRationaleBytes = 2000
)

var (
	//go:embed instructions.md
	instructions string
	//go:embed policy.md
	usualPolicy string
)

var verdictSchema = sync.OnceValue(func() *structpb.Struct {
	return errand.Schema(`{
		"outcome": {"type": "string", "enum": ["allow", "deny"]},
		"risk_level": {"type": "string", "enum": ["low", "medium", "high", "critical"]},
		"user_authorization": {"type": "string", "enum": ["unknown", "low", "medium", "high"]},
		"rationale": {"type": "string"}
	}`, "outcome")
})

type verdict struct {
	Outcome           string `json:"outcome"`
	RiskLevel         string `json:"risk_level"`
	UserAuthorization string `json:"user_authorization"`
	Rationale         string `json:"rationale"`
}

// A dossier is what the reviewer is shown.
type dossier struct {
	Root       []transcript.Entry `json:"root_transcript,omitempty"`
	Transcript []transcript.Entry `json:"transcript"`
	Action     json.RawMessage    `json:"action"`
}

// conclude returns the end of a review.
func (f feature) conclude(ctx context.Context, turn *extension.Turn, begun *spindlev1.ApprovalReview) *spindlev1.ApprovalReview {
	said, err := f.ask(ctx, turn, begun.GetQuestion())
	review := &spindlev1.ApprovalReview{Question: begun.GetQuestion(), Status: denied, StartTime: begun.GetStartTime(), EndTime: timestamppb.Now()}
	switch {
	case errors.Is(err, errand.ErrTimedOut):
		review.Status, said = timedOut, verdict{Rationale: "the review timed out, which says nothing against the action"}
	case err != nil:
		review.Status, said = failed, verdict{Rationale: "the review failed: " + err.Error()}
	case said.Outcome == "allow" && said.RiskLevel != "critical":
		review.Status = approved
	}
	review.RiskLevel, review.UserAuthorization = said.RiskLevel, said.UserAuthorization
	review.Rationale = text.Head(text.OneLine(text.FromBytes([]byte(said.Rationale))), maxRationaleBytes)
	return review
}

func (f feature) ask(ctx context.Context, turn *extension.Turn, question *spindlev1.Question) (said verdict, _ error) {
	action := proto.CloneOf(question)
	action.Id, action.TurnId, action.CallId = "", "", ""
	encoded, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(action)
	if err != nil {
		return said, err
	} else if len(encoded) > maxActionBytes {
		return said, fmt.Errorf("an action may have %d KiB, so split this one up", maxActionBytes>>10)
	}
	chosen := turn.Settings.GetAutoReview()
	outcome, err := errand.Run(ctx, f.errands, turn, errand.Errand{
		Key: errand.KeyOf(turn.Key.Tenant, kind, question.GetId()), Errand: &spindlev1.Errand{Kind: kind},
		Settings: &spindlev1.Settings{Model: chosen.GetModel(), BaseInstructions: brief(turn)},
		Timeout:  cmp.Or(time.Duration(chosen.GetTimeoutSeconds())*time.Second, defaultTimeout),
		Input: func(ctx context.Context, _ extension.Blobs) (*spindlev1.Input, error) {
			shown, err := f.gather(ctx, turn, encoded)
			return errand.Text(extension.JSON(shown), verdictSchema()), err
		},
	})
	if err == nil {
		err = outcome.Decode(&said)
	}
	return said, err
}

// brief has the requirements' policies, or else the settings', or else the usual one.
func brief(turn *extension.Turn) string {
	var policies []string
	for _, requirements := range turn.Requirements {
		if policy := strings.TrimSpace(requirements.GetGuardianPolicyConfig()); policy != "" {
			policies = append(policies, policy)
		}
	}
	if len(policies) == 0 {
		policies = []string{cmp.Or(strings.TrimSpace(turn.Settings.GetAutoReview().GetPolicy()), usualPolicy)}
	}
	const heading = "\n\n# Policy\n\n"
	return instructions + heading + strings.Join(policies, heading)
}

func (f feature) gather(ctx context.Context, turn *extension.Turn, action json.RawMessage) (d dossier, err error) {
	d.Action = action
	if turn.SubAgent != nil { // Its own task is another model's words.
		if d.Root, err = transcript.Read(ctx, f.history, turn.Root(), transcript.Selection{UserBytes: maxUserBytes}); err != nil {
			return d, err
		}
	}
	d.Transcript, err = transcript.Read(ctx, f.history, turn.Key, transcript.Selection{UserBytes: maxUserBytes, OtherBytes: maxEvidenceBytes})
	return d, err
}
