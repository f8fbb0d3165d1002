package codemode

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
)

// maxStoreBytes bounds the store's blob. A cell keeps to less, but does not know what others have stored meanwhile.
const maxStoreBytes = 2 << 20

func (w *watch) loadStore(ctx context.Context) error {
	if w.store != nil {
		return nil
	}
	var values map[string]json.RawMessage
	if w.StoreSHA256 != "" {
		encoded, err := w.turn.Blobs.Get(ctx, w.StoreSHA256)
		if err == nil {
			err = json.Unmarshal(encoded, &values)
		}
		if err != nil {
			return fmt.Errorf("load what scripts have stored: %w", err)
		}
	}
	w.store = make(map[string]string, len(values))
	for key, value := range values {
		w.store[key] = string(value)
	}
	return nil
}

// saveStore applies a script's changes, all or none, and has its result name the outcome.
func (w *watch) saveStore(ctx context.Context, changes map[string]string) error {
	if len(changes) == 0 {
		return nil
	}
	if err := w.loadStore(ctx); err != nil {
		return err
	}
	changed, values := maps.Clone(w.store), map[string]json.RawMessage{}
	maps.Copy(changed, changes)
	maps.DeleteFunc(changed, func(_, value string) bool { return value == "" })
	size := 0
	for key, value := range changed {
		values[key], size = json.RawMessage(value), size+len(key)+len(value)
	}
	if size > maxStoreBytes {
		return fmt.Errorf("the store would have more than %d KiB", maxStoreBytes>>10)
	}
	encoded, err := json.Marshal(values)
	if err == nil {
		w.script.StoreSha256, err = w.turn.Blobs.Put(ctx, encoded)
	}
	if err == nil {
		w.store = changed
	}
	return err
}
