package extension

import "context"

// ForErrands gives errands their extensions. They have none of the others.
func ForErrands(extensions ...Extension) Extension {
	return func(registry *Registry) { registry.errands = NewRegistry(extensions...) }
}

// For returns the registry that a thread's turns work with.
func (r *Registry) For(thread Thread) *Registry {
	if thread.Errand != nil {
		return r.errands
	}
	return r
}

// ExpectInput adds to the bound on each request's input what the prompt does not show. It must follow the gate's own extension.
func (r *Registry) ExpectInput(tokens func(*Turn) int64) {
	gate := r.RequestGate
	r.RequestGate = func(ctx context.Context, turn *Turn, request Request) (Pass, error) {
		request.MostInput += tokens(turn)
		return gate(ctx, turn, request)
	}
}
