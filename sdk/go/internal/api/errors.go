package api

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"bulkhead.dev/go/internal/wit"
)

// Unsupported is the error for something that a plugin cannot do as a process would.
func Unsupported(format string, arguments ...any) error {
	return fmt.Errorf("a plugin does not support "+format, arguments...)
}

// HasKind says whether this is an error of the host's, of this kind.
func HasKind(err error, kind wit.ErrorKind) bool {
	failure, ok := errors.AsType[*wit.Error](err)
	return ok && failure.Kind == kind
}

// Translate makes an error of the host's answer to apierrors.IsConflict, meta.IsNoMatchError and the like.
func Translate(err error, gvk schema.GroupVersionKind, name string) error {
	failure, ok := errors.AsType[*wit.Error](err)
	switch {
	case !ok:
		return err
	case failure.Kind == wit.KindNotServed:
		return &meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}}
	case failure.Kind == wit.NotGranted:
		return apierrors.NewForbidden(resourceOf(gvk), name, err)
	case failure.Code == 0:
		return fmt.Errorf("%s: %w", gvk.Kind, err)
	}
	status := metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    int32(failure.Code),
		Reason:  metav1.StatusReason(failure.Reason),
		Message: failure.Message,
	}
	if failure.Details != nil {
		// Details that cannot be read are no reason to lose the error.
		_ = json.Unmarshal(failure.Details, &status.Details)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// resourceOf is a guess, which is good enough for a message.
func resourceOf(gvk schema.GroupVersionKind) schema.GroupResource {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return plural.GroupResource()
}
