// Package remote works out which server a command talks to, and as whom.
package remote

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Local is what a server on this machine writes down about itself once it is ready.
type Local struct {
	URL       string `json:"url"`
	NATS      string `json:"nats"`
	Data      string `json:"data"`
	TokenFile string `json:"token_file"`
}

// InData is where the server with that data directory describes itself.
func InData(data string) string { return filepath.Join(data, "server.json") }

// DevFile is where the latest `belfry dev` describes itself.
func DevFile() (string, error) { return configFile("dev.json") }

// configFile is empty for a user with no home, and so is a file that does not exist.
func configFile(name string) (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "belfry", name), nil
}

// ReadLocal reads DevFile or InData.
func ReadLocal(path string) (local Local, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return local, err
	}
	if err := json.Unmarshal(data, &local); err != nil {
		return local, fmt.Errorf("%s is damaged: %w; restart the server to write it again", path, err)
	}
	return local, nil
}

// Token reads the server's admin token. A server that was given BELFRY_ADMIN_TOKEN may have none on disk.
func (l Local) Token() string {
	data, _ := os.ReadFile(l.TokenFile)
	return strings.TrimSpace(string(data))
}
