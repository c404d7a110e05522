package op

import "github.com/belfry/belfry/engine/api/wire"

// Secrets.
var (
	ListSecrets = declare[wire.Paging, wire.Page[wire.Secret]]("Secrets", "listSecrets",
		"GET /projects/{project}/secrets", Admin, "List a project's secrets, without their values")
	SetSecret = declare[wire.NewSecret, None]("Secrets", "setSecret",
		"PUT /projects/{project}/secrets/{secret}", Admin, "Create or replace a secret")
	DeleteSecret = declare[None, None]("Secrets", "deleteSecret",
		"DELETE /projects/{project}/secrets/{secret}", Admin, "Delete a secret and erase its value")
)
