package threads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *server) CreateThread(ctx context.Context, request *spindlev1.CreateThreadRequest) (*spindlev1.CreateThreadResponse, error) {
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.CreateThreadResponse, error) {
		for {
			if response, err := s.findByKey(ctx, request.GetKey(), receipt); response != nil || err != nil {
				return response, err
			}
			if response, err := s.create(ctx, request, receipt); !errors.Is(err, store.ErrKeyTaken) {
				return response, err
			}
		}
	})
}

// findByKey answers with the thread that has the caller's key, if there is one.
func (s *server) findByKey(ctx context.Context, key string, receipt *thread.Receipt) (*spindlev1.CreateThreadResponse, error) {
	if key == "" {
		return nil, nil
	}
	tenant := caller.Tenant(ctx)
	found, err := s.Store.ThreadWithKey(ctx, tenant, key)
	if found == nil {
		return nil, err
	}
	response := &spindlev1.CreateThreadResponse{Thread: found}
	return response, s.Store.Remember(ctx, tenant, receipt.Answered(response))
}

// create makes the thread with its environments and its first turn.
func (s *server) create(ctx context.Context, request *spindlev1.CreateThreadRequest, receipt *thread.Receipt) (*spindlev1.CreateThreadResponse, error) {
	agent, err := s.chooseAgent(ctx, request.GetAgent())
	if err != nil {
		return nil, err
	}
	choices, err := checkCreation(ctx, request, agent)
	if err != nil {
		return nil, err
	}
	response := &spindlev1.CreateThreadResponse{Created: true}
	err = s.drafting(ctx, len(choices), func(draft session.Draft) (err error) {
		done, err := s.makeRoom(ctx, draft.Key, request, request.GetInput())
		if err != nil {
			return err
		}
		defer done()
		created := &spindlev1.Thread{
			Name: request.GetName(), Key: request.GetKey(), Labels: request.GetLabels(), Ephemeral: request.GetEphemeral(), Settings: request.GetSettings(),
		}
		if created.Agent, err = s.checkLayers(ctx, draft.Key, request, agent); err != nil {
			return err
		}
		if err := s.Secrets.Give(ctx, draft.Key, request.GetSecrets()); err != nil {
			return err
		}
		if draft.Environments, err = s.provide(ctx, draft.Reservation, agent.GetName(), choices); err != nil {
			return err
		}
		preview := s.Sessions.Preview(draft)
		created.Environments = preview.Environments
		if err := cmp.Or(checkPermissions(ctx, preview, request.GetSettings()), fault.Within("input", checkPermissions(ctx, preview, request.GetInput().GetSettings()))); err != nil {
			return err
		}
		input, err := s.admit(ctx, preview, request.GetInput())
		if err != nil {
			return err
		}
		past, err := storeHistory(ctx, preview, request.GetHistory())
		if err != nil {
			return err
		}
		return s.Sessions.Create(ctx, draft, func(log *thread.Log) (err error) {
			log.Create(created)
			log.Recall(past)
			if input != nil {
				response.Routing, err = log.Submit(thread.Submission{Input: input})
			}
			response.Thread = log.Summary()
			log.Remember(receipt.Answered(response))
			if err == nil {
				log.Witness(audit.From(ctx).Witness(response))
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// checkLayers checks a new thread's settings and its first input's, and gives it its copy of an agent.
func (s *server) checkLayers(ctx context.Context, key thread.Key, request *spindlev1.CreateThreadRequest, agent *spindlev1.Agent) (_ *spindlev1.AgentCopy, err error) {
	layers := settings.Request{Tenant: key.Tenant, Blobs: s.Store.Blobs(key), Thread: request.GetSettings()}
	if agent != nil {
		if layers.Agent, err = copyAgent(ctx, s.Store.Blobs(key), agent); err != nil {
			return nil, err
		}
	}
	if err := s.checkSettings(ctx, layers, layers.Thread); err != nil {
		return nil, err
	}
	if layers.Turn = request.GetInput().GetSettings(); layers.Turn != nil {
		err = fault.Within("input", s.checkSettings(ctx, layers, layers.Turn))
	}
	return layers.Agent, err
}

// drafting gives build a new thread's key and room for its workspaces. If build fails, nothing is left behind.
func (s *server) drafting(ctx context.Context, workspaces int, build func(session.Draft) error) (err error) {
	draft := session.Draft{Key: thread.Key{Tenant: caller.Tenant(ctx), ID: thread.NewID()}}
	if draft.Reservation, err = s.Workspaces.Reserve(ctx, draft.Key.Tenant, draft.Key.ID, workspaces); err != nil {
		return err
	}
	if err = build(draft); err != nil {
		s.Workspaces.Abandon(ctx, draft.Reservation)
	}
	return err
}

// checkCreation refuses what it can before anything is made, and returns the environments to provide.
func checkCreation(ctx context.Context, request *spindlev1.CreateThreadRequest, agent *spindlev1.Agent) ([]*spindlev1.EnvironmentChoice, error) {
	choices := request.GetEnvironments()
	switch {
	case request.GetNoEnvironment() && len(choices) > 0:
		return nil, fault.Invalid("no_environment", "it cannot be set together with environments")
	case !request.GetNoEnvironment() && len(choices) == 0:
		usual := cmp.Or(agent.GetSpec().GetEnvironment(), &spindlev1.EnvironmentSpec{})
		choices = []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: usual}}}
	}
	for i, choice := range choices {
		field := fmt.Sprintf("environments[%d]", i)
		if err := caller.CheckEnvironment(ctx, choice.GetCreate()); err != nil {
			return nil, fault.Within(field+".create", err)
		}
		repeats := func(earlier *spindlev1.EnvironmentChoice) bool { return earlier.GetId() == choice.GetId() }
		if choice.GetId() != "" && slices.ContainsFunc(choices[:i], repeats) {
			return nil, fault.Invalid(field+".id", "environment %s is selected twice", choice.GetId())
		}
	}
	return choices, cmp.Or(checkInput(request.GetInput()), fault.Within("history", checkHistory(request.GetHistory())))
}

func (s *server) provide(ctx context.Context, reservation custody.Leftovers, agent string, choices []*spindlev1.EnvironmentChoice) (_ []custody.Environment, err error) {
	environments := make([]custody.Environment, len(choices))
	for i, choice := range choices {
		if spec := choice.GetCreate(); spec != nil {
			environments[i], err = s.Environments.Make(ctx, reservation, i, agent, spec)
			err = fault.Within("create", err)
		} else {
			environments[i], err = s.selectEnvironment(ctx, choice.GetId())
		}
		if err != nil {
			return nil, fault.Within(fmt.Sprintf("environments[%d]", i), err)
		}
	}
	return environments, nil
}

func (s *server) selectEnvironment(ctx context.Context, id string) (custody.Environment, error) {
	environment, err := s.Store.Environment(ctx, caller.Tenant(ctx), id)
	switch {
	case fault.Is(err, fault.KindNotFound):
		return environment, fault.Invalid("id", "there is no environment %s", id)
	case err != nil:
		return environment, err
	case environment.Proto.GetThreadId() != "":
		return environment, fault.Invalid("id", "environment %s belongs to thread %s: one to share comes from CreateEnvironment", id, environment.Proto.GetThreadId())
	}
	return environment, caller.CheckEnvironment(ctx, environment.Proto.GetSpec())
}
