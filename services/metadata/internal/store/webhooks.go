package store

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

const maxWebhooks = 16

// WebhookShelf takes the place of a thread's id in the rows of secrets that are webhooks.
var WebhookShelf = uuid.Max

// An openWebhook has an empty secret if it is unreadable.
type openWebhook struct {
	*spindlev1.Webhook
	secret string
}

func (v Vault) webhooks(ctx context.Context, queries *db.Queries, tenant uuid.UUID) (all []openWebhook, _ error) {
	rows, err := queries.ListSecrets(ctx, db.ListSecretsParams{TenantID: tenant, ThreadID: WebhookShelf})
	for _, row := range rows {
		described := &spindlev1.Webhook{Name: row.Name, Spec: new(spindlev1.WebhookSpec), UpdateTime: timestamppb.New(row.UpdateTime)}
		secret, err := v.keys.Open(row.KeyID, row.Sealed, label(row))
		described.Unreadable = cmp.Or(proto.Unmarshal(row.Use, described.GetSpec()), err) != nil
		all = append(all, openWebhook{described, secret})
	}
	return all, err
}

func webhookNamed(all []openWebhook, name string) (found openWebhook, _ bool) {
	if i := slices.IndexFunc(all, func(w openWebhook) bool { return w.GetName() == name }); i >= 0 {
		return all[i], true
	}
	return found, false
}

// Webhooks lists a tenant's by name.
func (v Vault) Webhooks(ctx context.Context, tenant uuid.UUID) (described []*spindlev1.Webhook, _ error) {
	all, err := v.webhooks(ctx, v.store.queries, tenant)
	for _, each := range all {
		described = append(described, each.Webhook)
	}
	return described, err
}

// PutWebhook stores one in place of any of its name, whose secret it keeps if the request has none.
func (v Vault) PutWebhook(ctx context.Context, tenant uuid.UUID, request *spindlev1.PutWebhookRequest) (*spindlev1.Webhook, error) {
	after, err := v.changeWebhooks(ctx, tenant, func(queries *db.Queries, before []openWebhook) (err error) {
		earlier, replaces := webhookNamed(before, request.GetName())
		if !replaces && len(before) >= maxWebhooks {
			return refuse(codes.ResourceExhausted, "a tenant may have %d webhooks: delete one first", maxWebhooks)
		}
		secret := cmp.Or(request.GetSecret(), earlier.secret)
		if _, valid := signingKey(secret); !valid {
			return refuse(codes.InvalidArgument, `secret: give "whsec_" and then 24 to 64 random bytes in base64, as from "openssl rand -base64 32"`)
		}
		row := db.MetadataSecret{TenantID: tenant, ThreadID: WebhookShelf, Name: request.GetName()}
		if row.Use, err = proto.Marshal(request.GetSpec()); err != nil {
			return err
		}
		_, err = v.seal(ctx, queries, row, secret)
		return err
	})
	stored, _ := webhookNamed(after, request.GetName())
	return stored.Webhook, err
}

// DeleteWebhook fails with ErrNotFound if there is none of that name.
func (v Vault) DeleteWebhook(ctx context.Context, tenant uuid.UUID, name string) error {
	_, err := v.changeWebhooks(ctx, tenant, func(queries *db.Queries, before []openWebhook) error {
		if _, found := webhookNamed(before, name); !found {
			return ErrNotFound
		}
		return queries.DeleteSecrets(ctx, db.DeleteSecretsParams{TenantID: tenant, ThreadID: WebhookShelf, Name: name})
	})
	return err
}

// changeWebhooks has writers take turns, and keeps the tenant's configuration in step.
func (v Vault) changeWebhooks(ctx context.Context, tenant uuid.UUID, change func(*db.Queries, []openWebhook) error) ([]openWebhook, error) {
	return transact(ctx, v.store, func(queries *db.Queries) ([]openWebhook, error) {
		if _, err := queries.LockTenantForSkills(ctx, tenant); err != nil {
			return nil, err
		}
		before, err := v.webhooks(ctx, queries, tenant)
		if err != nil {
			return nil, err
		}
		if err := change(queries, before); err != nil {
			return nil, err
		}
		after, err := v.webhooks(ctx, queries, tenant)
		if err != nil {
			return nil, err
		}
		var events []string
		for _, each := range after {
			events = append(events, each.GetSpec().GetEvents()...)
		}
		slices.Sort(events)
		_, err = reconfigure(ctx, queries, tenant, nil, func(c *spindlev1.TenantConfiguration) { c.WebhookEvents = slices.Compact(events) })
		return after, err
	})
}

// SignDelivery signs as version 1 of Standard Webhooks does, and says where the delivery goes.
func (v Vault) SignDelivery(ctx context.Context, tenant uuid.UUID, name string, content []byte) (*metadatav1.SignDeliveryResponse, error) {
	all, err := v.webhooks(ctx, v.store.queries, tenant)
	webhook, found := webhookNamed(all, name)
	if !found {
		return nil, cmp.Or(err, ErrNotFound)
	} else if webhook.GetUnreadable() {
		return nil, refuse(codes.FailedPrecondition, "the webhook's secret cannot be decrypted: put the webhook again, with a secret")
	}
	key, _ := signingKey(webhook.secret)
	mac := hmac.New(sha256.New, key)
	mac.Write(content)
	standings, err := v.store.Standings(ctx, tenant)
	return &metadatav1.SignDeliveryResponse{
		Signature: "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)),
		Url:       webhook.GetSpec().GetUrl(), PrivateHosts: standings[tenant.String()].GetPrivateHosts(),
	}, err
}

func signingKey(secret string) (key []byte, valid bool) {
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	return key, prefixed && err == nil && len(key) >= 24 && len(key) <= 64
}
