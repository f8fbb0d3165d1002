package admission

import (
	"cmp"
	"fmt"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A pass implements extension.Pass.
type pass struct {
	model      *samplerv1.Model
	capacities []func()
	// bill is nil if no budget bounds the request.
	bill *bill
}

func (p *pass) Record(log *thread.Log) {
	if b := p.bill; b != nil {
		log.Reserve(&spindlev1.SpendReserved{Most: b.grant.Most().Proto(), MaxOutputTokens: b.grant.Output}, b.grant.Purses)
	}
}

func (p *pass) Recorded() {
	if p.bill != nil {
		p.bill.claim.Close()
	}
}

func (p *pass) Return() {
	for _, release := range p.capacities {
		release()
	}
	p.capacities = nil
}

// Settle leaves in the event the usage that is to be charged, with its price. None charges the reservation.
func (p *pass) Settle(last *samplerv1.SampleEvent) {
	p.Return()
	completed, failure := last.GetCompleted(), last.GetFailed()
	if p.bill != nil && completed != nil {
		p.bill.settleResponse(completed)
	} else if p.bill != nil {
		p.bill.settleFailure(failure)
	}
	if usage := cmp.Or(completed.GetUsage(), failure.GetUsage()); usage != nil && p.model.GetPrices() != nil {
		usage.NanoUsd = new(spend.Price(usage, p.model.GetPrices()))
	}
}

func (b *bill) settleResponse(completed *samplerv1.Completed) {
	if usage := completed.GetUsage(); spend.Of(usage).Tokens == 0 {
		completed.Usage = nil
	} else if spend.Of(usage).Tokens > b.grant.Most().Tokens {
		completed.Warning = cmp.Or(completed.GetWarning(), "the provider counted more tokens than a request could have, so budgets may be overshot: check that it honours the limit on output")
	}
}

func (b *bill) settleFailure(failure *samplerv1.Failure) {
	switch {
	case failure.GetFree():
		failure.Usage = &spindlev1.Usage{}
	case failure.GetOutage() || spend.Of(failure.GetUsage()).Tokens == 0:
		failure.Usage = nil // A stream that breaks has counted only its beginning.
	}
	if failure.GetError().GetCode() == spindlev1.ErrorCode_ERROR_CODE_OUTPUT_LIMIT && b.shortenedBy != nil {
		failure.Error = b.shortenedBy.exceeded(fmt.Sprintf("had room for only %d tokens of output, and the response was cut there", b.grant.Output)).Proto()
	}
}
