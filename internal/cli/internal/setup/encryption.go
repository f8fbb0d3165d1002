package setup

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var keyStates = map[spindlev1.EncryptionKeyState]string{
	spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_CURRENT: "encrypts",
	spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_NEEDED:  "is still needed: run spindle secret reencrypt",
	spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_UNUSED:  "can be removed",
	spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_LOST:    "is lost: restore it, or have tenants put these secrets again",
}

func listEncryptionKeys(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Secrets.ListEncryptionKeys(ctx, &spindlev1.ListEncryptionKeysRequest{})
	return printEncryptionKeys(ctx, listed, err)
}

func reencryptSecrets(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Secrets.ReencryptSecrets(ctx, &spindlev1.ReencryptSecretsRequest{})
	return printEncryptionKeys(ctx, listed, err)
}

func printEncryptionKeys(ctx context.Context, listed *spindlev1.ListEncryptionKeysResponse, err error) error {
	if err != nil {
		return err
	}
	if len(listed.GetKeys()) == 0 {
		return fmt.Errorf("the metadata service has no %s, so no secret can be stored", cmdline.EncryptionKeyVariable)
	}
	table := output.NewTable("PLACE", "ID", "SECRETS", "STATE")
	for i, key := range listed.GetKeys() {
		place := strconv.Itoa(i + 1)
		if key.GetState() == spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_LOST {
			place = "-"
		}
		table.Row(place, key.GetId(), strconv.FormatInt(key.GetSecrets(), 10), keyStates[key.GetState()])
	}
	return table.Show(ctx, listed)
}
