package main

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type webhooks struct{}

func (webhooks) Default(_ context.Context, app *WebApp) error {
	if app.Spec.Replicas == nil {
		app.Spec.Replicas = new(uint16(1))
	}
	return nil
}

func (webhooks) ValidateCreate(_ context.Context, app *WebApp) (admission.Warnings, error) {
	return nil, checkImage(app)
}

func (webhooks) ValidateUpdate(_ context.Context, _, app *WebApp) (admission.Warnings, error) {
	return nil, checkImage(app)
}

func (webhooks) ValidateDelete(context.Context, *WebApp) (admission.Warnings, error) {
	return nil, nil
}

func checkImage(app *WebApp) error {
	image := app.Spec.Image
	invalid := func(path *field.Path, message string) error {
		return apierrors.NewInvalid(kind, app.Name, field.ErrorList{field.Invalid(path, field.OmitValueType{}, message)})
	}
	if image.Tag == "latest" || (image.Tag == "" && !strings.Contains(image.Repository, "@")) {
		return invalid(field.NewPath("spec", "image", "tag"), "latest can change at any time, so name a version")
	}
	if parseImage(image.reference()) != image {
		return invalid(field.NewPath("spec", "image"), "its repository and tag do not make up repository:tag")
	}
	return nil
}
