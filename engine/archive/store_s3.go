package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	requestTimeout = 15 * time.Second
	// slowestRate, in bytes a second, adds to the timeout of a large request.
	slowestRate = 32 << 10
)

var errSlow = errors.New("the store did not answer in time")

func withRequestTimeout(ctx context.Context, size int64) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, requestTimeout+time.Duration(size/slowestRate)*time.Second, errSlow)
}

// bucketStore is a prefix in an S3 bucket.
type bucketStore struct {
	client         minio.Core
	bucket, prefix string
}

func openBucket(u *url.URL, getenv func(string) string) (*bucketStore, error) {
	env := func(name string) string { return strings.TrimSpace(getenv(name)) }
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, err
	}
	for name := range options {
		if name != "endpoint" && name != "region" {
			return nil, fmt.Errorf("%.40q is not an option; there are endpoint and region", name)
		}
	}
	if err := s3utils.CheckValidBucketName(u.Host); err != nil {
		return nil, err
	}
	endpoint, err := url.Parse(cmp.Or(options.Get("endpoint"), env("AWS_ENDPOINT_URL_S3"), env("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("its endpoint is not the address of a store; write one such as https://s3.example:9000")
	}
	keys, err := findCredentials(env)
	if err != nil {
		return nil, err
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", MaxRetries: 3,
		Region: cmp.Or(options.Get("region"), env("AWS_REGION"), env("AWS_DEFAULT_REGION")),
	})
	if err != nil {
		return nil, err
	}
	return &bucketStore{*client, u.Host, strings.Trim(u.Path, "/")}, nil
}

// findCredentials takes only what the operator has given. It never asks an instance metadata service.
func findCredentials(env func(string) string) (*credentials.Credentials, error) {
	id, secret, file := env("AWS_ACCESS_KEY_ID"), env("AWS_SECRET_ACCESS_KEY"), env("AWS_SHARED_CREDENTIALS_FILE")
	switch {
	case id != "" && secret != "":
		return credentials.NewStaticV4(id, secret, env("AWS_SESSION_TOKEN")), nil
	case id != "" || secret != "":
		return nil, errors.New("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together; set both")
	case file == "" && env("HOME") != "":
		file = filepath.Join(env("HOME"), ".aws", "credentials")
	}
	const none = "there are no credentials for it; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SHARED_CREDENTIALS_FILE"
	if file == "" {
		return nil, errors.New(none)
	}
	keys := credentials.NewFileAWSCredentials(file, cmp.Or(env("AWS_PROFILE"), "default"))
	value, err := keys.GetWithContext(nil)
	if err != nil {
		return nil, fmt.Errorf("%s (%w)", none, err)
	}
	if value.AccessKeyID == "" {
		return nil, errors.New(none)
	}
	return keys, nil
}

// plainly turns S3's answers into the store's errors.
func plainly(ctx context.Context, err error) error {
	switch code := minio.ToErrorResponse(err).Code; {
	case err == nil:
		return nil
	case code == minio.NoSuchKey:
		return fs.ErrNotExist
	case code == minio.PreconditionFailed, code == "ConditionalRequestConflict":
		return fs.ErrExist
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (b *bucketStore) put(ctx context.Context, name string, data []byte, replace bool) error {
	ctx, cancel := withRequestTimeout(ctx, int64(len(data)))
	defer cancel()
	options := minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true}
	if !replace {
		options.SetMatchETagExcept("*")
	}
	_, err := b.client.Client.PutObject(ctx, b.bucket, path.Join(b.prefix, name), bytes.NewReader(data), int64(len(data)), options)
	return plainly(ctx, err)
}

func (b *bucketStore) get(ctx context.Context, name string, offset, size int64) ([]byte, error) {
	ctx, cancel := withRequestTimeout(ctx, size)
	defer cancel()
	var options minio.GetObjectOptions
	if size > 0 {
		if err := options.SetRange(offset, offset+size-1); err != nil {
			return nil, err
		}
	}
	body, _, _, err := b.client.GetObject(ctx, b.bucket, path.Join(b.prefix, name), options)
	if err != nil {
		return nil, plainly(ctx, err)
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	return data, plainly(ctx, err)
}

func (b *bucketStore) list(ctx context.Context, dir, after string) (objects []object, err error) {
	// Each page of a long list has a request's time.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.AfterFunc(requestTimeout, func() { cancel(errSlow) })
	defer timeout.Stop()
	options := minio.ListObjectsOptions{Prefix: path.Join(b.prefix, dir) + "/", Recursive: true}
	if after != "" {
		options.StartAfter = options.Prefix + after
	}
	for info := range b.client.ListObjectsIter(ctx, b.bucket, options) {
		if info.Err != nil {
			return nil, plainly(ctx, info.Err)
		}
		timeout.Reset(requestTimeout)
		objects = append(objects, object{strings.TrimPrefix(info.Key, options.Prefix), info.Size})
	}
	return objects, context.Cause(ctx)
}

func (b *bucketStore) remove(ctx context.Context, name string) error {
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	return plainly(ctx, b.client.RemoveObject(ctx, b.bucket, path.Join(b.prefix, name), minio.RemoveObjectOptions{}))
}
